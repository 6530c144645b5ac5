// Calls the service through a client made by openapi-generator's go. See docs/clients.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"

	probserve "example/client-go"
)

func main() {
	configuration := probserve.NewConfiguration()
	configuration.Servers = probserve.ServerConfigurations{{URL: os.Args[1]}}
	client := probserve.NewAPIClient(configuration)
	api := client.PdfAPI
	ctx := context.WithValue(context.Background(), probserve.ContextAccessToken, os.Getenv("API_KEY"))
	one := tensor(1)

	// One alpha for each row. JSON has no NaN or infinity, so they travel as strings.
	sample := tensor(1, "NaN", 2, -1)
	sample.Shape = []int64{2, 2}
	batch := probserve.NewPdfGammaRequest(sample, tensor(1, 2), one)
	batch.SetIsLog(true)
	values, _, err := api.PdfGamma(ctx).PdfGammaRequest(*batch).Execute()
	check(err)
	show("density", values.Density)

	slopes := probserve.NewPdfGammaGradRequest(tensor(2, 3), one, one)
	slopes.SetIsLog(true)
	reply, _, err := api.PdfGammaGrad(ctx).PdfGammaGradRequest(*slopes).Execute()
	check(err)
	show("gradient", reply.Gradients.GetBeta())

	counts := probserve.NewSfPoissonRequest(tensor(1, 2), one)
	counts.SetInclusive(true)
	tail, _, err := client.SfAPI.SfPoisson(ctx).SfPoissonRequest(*counts).Execute()
	check(err)
	show("tail", tail.Probability)

	// An intercept, and the effect of a treatment that the last two counts had.
	design := tensor(1, 0, 1, 0, 1, 1, 1, 1)
	design.Shape = []int64{4, 2}
	model := probserve.NewGlmPoissonRequest(tensor(1, 3, 8, 8), design)
	regression, _, err := client.GlmAPI.GlmPoisson(ctx).GlmPoissonRequest(*model).Execute()
	check(err)
	show("coefficients", regression.Coefficients)

	fit := probserve.NewModelFitRequest("parameter m > 0; y ~ poisson(m)")
	fit.Data = map[string]probserve.TensorInput{"y": tensor(1, 5)}
	fitted, _, err := client.ModelAPI.ModelFit(ctx).ModelFitRequest(*fit).Execute()
	check(err)
	show("estimate", fitted.Parameters["m"])

	wrong := probserve.NewPdfGammaRequest(one, one, tensor(-1))
	_, _, err = api.PdfGamma(ctx).PdfGammaRequest(*wrong).Execute()
	var refusal *probserve.GenericOpenAPIError
	if errors.As(err, &refusal) {
		problem := refusal.Model().(probserve.Problem)
		fmt.Println("refused", problem.Status, problem.GetField())
	}
}

func tensor(data ...any) probserve.TensorInput {
	return probserve.TensorInput{Data: data}
}

func show(label string, tensor probserve.Tensor) {
	fmt.Print(label)
	for _, element := range tensor.Data {
		number, err := strconv.ParseFloat(fmt.Sprint(element), 64)
		check(err)
		fmt.Print(" ", number)
	}
	fmt.Println()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
